"""Lab 7's CPU tiers, with the compilers that its own environment installs."""

import json
import shutil
import subprocess

import papermill
import pytest
from container_testbed import debian_with_jupyterlab, engine_for_teacher, with_our_packages
from support import copy_of_course, program

pytestmark = [pytest.mark.slow, pytest.mark.thorough]


def test_each_lesson_runs_in_the_image_and_each_check_fails_on_its_starter(tmp_path):
    base = with_our_packages(debian_with_jupyterlab(tmp_path / "debian"), tmp_path / "base", ["matplotlib"], {})
    book = copy_of_course(tmp_path / "course")
    # NVIDIA's packages are left out: they are large, and need a GPU.
    own = {"environments": {"compilers": {"pip": ["matplotlib", "numpy"], "run": []}}}
    book.write({"book.local.yml": json.dumps(own | {"rules": {"unpinned-requirement": "off"}})})
    with engine_for_teacher("apptainer", tmp_path) as prefix:
        book.as_user = prefix
        book("containers", "--event", "n-ways", "--build", "apptainer", "--fakeroot", "--sandbox", "--base", base)
        book("run", "lab7", "--container", "apptainer", "--edition", "attendee")
    assert not list(book.build.glob("images/pytorch*"))
    results = book.report()["lessons"]
    assert [each["tier"] for each in results] == ["no-profiler"] * 2 + ["cpu"] * 6 + ["gcc"] * 2 + ["cpu"] * 3
    assert all(each["checks_proven"] and each["status"] == "reduced" for each in results)
    assert not [warning for each in results for warning in each["warnings"] if "has drifted" not in warning]
    shutil.rmtree(tmp_path)


def test_the_first_lesson_is_profiled(tmp_path):
    for name in ("nsys", "gdb", "gfortran"):
        program(name)
    book = copy_of_course(tmp_path)
    book("run", "lab7/01_cpu", "-p", "side=512")
    assert [each["status"] for each in book.report()["lessons"]] == ["passed", "passed"]
    assert "PushPop  :diffuse" in book.printed("01_cpu-fortran", "lab7")


def test_the_lesson_that_both_languages_share_needs_only_one_of_them(tmp_path):
    for name in ("g++", "gfortran", "make"):
        program(name)
    book = copy_of_course(tmp_path / "course")
    book("export", "lab7/06_python", "--variant", "fortran", "--solutions", "-o", tmp_path / "lab.tar.gz")
    shutil.unpack_archive(tmp_path / "lab-solutions.tar.gz", tmp_path / "unpacked")
    (lab,) = (tmp_path / "unpacked").glob("*/lab7")
    assert not (lab / "c").exists()
    papermill.execute_notebook(lab / "06_python.ipynb", tmp_path / "run.ipynb", cwd=lab, progress_bar=False)
    subprocess.run(["make", "bin/serial"], cwd=lab, check=True)
