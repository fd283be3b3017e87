"""matplotlib's figures come back as files."""


def names(run):
    return sorted(file["name"] for file in run["files"])


def test_shown_and_open_figures_come_back_and_saved_ones_only_once(gateway):
    run = gateway.run(
        """
        import matplotlib.pyplot as plt, pandas as pd
        plt.plot([1, 2]); plt.title(r"$x^2$ in €"); plt.show()
        plt.bar(["a"], [1]); plt.savefig("bars.svg")
        pd.DataFrame({"n": [3, 1]}).plot()
        """
    )
    assert (names(run), run["stderr"]) == (["bars.svg", "figure-1.png", "figure-2.png"], "")
    images = {gateway.call("GET", f["url"]).body for f in run["files"] if f["media_type"] == "image/png"}
    assert [image[:4] for image in images] == [b"\x89PNG"] * 2


def test_first_plot_of_a_new_gateway_is_silent(start_gateway):
    run = start_gateway({}).run("import matplotlib.pyplot as plt\nplt.plot([1, 2])")
    assert (names(run), run["stderr"]) == (["figure-1.png"], "")


def test_large_figure_arrives_whole(gateway):
    code = """
        import matplotlib.pyplot as plt, numpy as np
        plt.figure(figsize=(8, 8)); plt.imshow(np.random.rand(600, 600, 3))
        """
    (file,) = gateway.run(code)["files"]
    image = gateway.call("GET", file["url"]).body
    assert len(image) > 2 * 262144
    assert image[-8:-4] == b"IEND"


def test_figure_that_cannot_be_drawn_fails_the_run(gateway):
    run = gateway.run("import matplotlib.pyplot as plt\nplt.title(r'$\\absent$')", "error")
    assert (run["error"]["type"], names(run)) == ("ValueError", [])


def test_chinese_japanese_and_korean_labels_are_drawn(gateway):
    """A missing glyph gives a warning, and the same box for every character."""
    code = """
        import matplotlib.pyplot as plt
        plt.style.use("default")
        figure, drawn = plt.figure(figsize=(1, 1)), set()
        label = figure.text(0.2, 0.2, "", weight="bold")
        for character in "北东みカ서부":
            label.set_text(character)
            figure.canvas.draw()
            drawn.add(bytes(figure.canvas.buffer_rgba()))
        figure.savefig("label.svg"); figure.savefig("label.pdf")
        len(drawn)
        """
    run = gateway.run(code)
    assert (run["result"], run["stderr"]) == (6, "")
