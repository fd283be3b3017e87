"""Draws the contenders' medians as SVG bars on a log scale. The same medians give the same file."""

import math

WIDTH, LEFT, RIGHT, TOP, BOTTOM = 720, 140, 70, 44, 30
BAR, GAP = 13, 10
COLOURS = ("#8ab6dd", "#1f5c99")


def as_milliseconds(seconds):
    """To three significant digits."""
    return f"{float(f'{seconds * 1000:.3g}'):,g} ms"


def text(x, y, words, attributes=""):
    return f'<text x="{x:.0f}" y="{y:.0f}"{attributes}>{words}</text>'


def bar(x, y, width, colour):
    return f'<rect x="{x}" y="{y}" width="{width:.0f}" height="{BAR - 1}" fill="{colour}"/>'


def draw(medians):
    """Takes the seconds by contender and job."""
    jobs = dict(zip(max(medians.values(), key=len), COLOURS, strict=False))
    powers = [math.log10(seconds) for by_job in medians.values() for seconds in by_job.values()]
    lowest, highest = math.ceil(min(powers)) - 1, max(powers)
    row_height = len(jobs) * BAR + GAP
    axis_y = TOP + len(medians) * row_height

    def x_of(power):
        return LEFT + (power - lowest) / (highest - lowest) * (WIDTH - LEFT - RIGHT)

    title = "Median time for one job, on a log scale"
    parts = [f"<title>{title}</title>", '<rect width="100%" height="100%" fill="#fff"/>']
    parts.append(text(LEFT, 22, title, ' font-weight="bold"'))
    for index, (job, colour) in enumerate(jobs.items()):
        x = WIDTH - RIGHT - 80 * (len(jobs) - index)
        parts += [bar(x, 12, BAR - 1, colour), text(x + BAR + 4, 22, job)]
    for power in range(lowest, math.floor(highest) + 1):
        parts.append(f'<path d="M{x_of(power):.0f} {TOP - GAP}V{axis_y}" stroke="#ddd"/>')
        parts.append(text(x_of(power), axis_y + 16, as_milliseconds(10**power), ' text-anchor="middle"'))

    slowest_last = sorted(medians, key=lambda name: (max(medians[name].values()), name))
    for row, name in enumerate(slowest_last):
        top = TOP + row * row_height
        weight = ' font-weight="bold"' if name.startswith("sluis") else ""
        parts.append(text(LEFT - 8, top + BAR + 3, name, f' text-anchor="end"{weight}'))
        for index, job in enumerate(medians[name]):
            y, end = top + index * BAR, x_of(math.log10(medians[name][job]))
            parts.append(bar(LEFT, y, end - LEFT, jobs[job]))
            parts.append(text(end + 4, y + BAR - 3, as_milliseconds(medians[name][job]), ' font-size="11"'))

    size = f'width="{WIDTH}" height="{axis_y + BOTTOM}" viewBox="0 0 {WIDTH} {axis_y + BOTTOM}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, *parts, "</svg>\n"])
