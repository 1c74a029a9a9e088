"""A deck of slides in the browser."""

from contextlib import contextmanager

_OVERFLOWS = """() => {
    const slide = Reveal.getCurrentSlide(), footer = slide.querySelector("footer").getBoundingClientRect();
    const boxes = [...slide.querySelectorAll(".content *:not(mjx-container *)")].map(e => e.getBoundingClientRect());
    return boxes.some(box => box.bottom > footer.top + 2 || box.right > innerWidth || box.top < 0);
}"""


@contextmanager
def open_deck(browser, path):
    """Fails if the deck has an error, or asks any server for anything."""
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        page, strays = context.new_page(), []
        context.route(lambda url: url.startswith("http"), lambda route: (strays.append(route), route.abort()))
        page.on("pageerror", strays.append)
        page.goto(path.as_uri())
        page.wait_for_selector(".reveal.ready", timeout=90_000)
        yield page
    assert strays == []


def overflowing(page):
    """Returns the numbers of the slides that run over their footer or off the screen."""
    found = []
    for number in range(page.evaluate("Reveal.getTotalSlides()")):
        page.evaluate("number => Reveal.slide(number)", number)
        found += [number] * page.evaluate(_OVERFLOWS)
    page.evaluate("Reveal.slide(0)")
    return found
