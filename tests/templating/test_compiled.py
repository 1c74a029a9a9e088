from bootcamp_build.templating.templates import Templates


def test_an_edited_template_is_compiled_again_and_a_kept_one_holds_no_old_values():
    for word in ("one", "two", "one"):
        assert Templates({"templates/a.md.j2": word}).render("a.md") == word
    for name in ("first", "second"):
        assert Templates({"templates/a.md.j2": "@{{ name }}"}).render("a.md", name=name) == name
