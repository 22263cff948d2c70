"""The visual proof, with sliders for the number of towers and for their steepness."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.widgets import Slider

import widenet as wn


def f(x):
    return np.sin(7 * x) + x


def towers(count, steepness):
    edges = np.linspace(0, 1, count + 1)
    heights = f(edges[:-1] + 0.5 / count)
    edges[[0, -1]] = -1, 2  # The outer towers reach past the ends.
    bumps = zip(edges, edges[1:], heights, strict=False)
    return wn.blocks.add(*(wn.blocks.bump(*bump, steepness=steepness) for bump in bumps))


def redraw(_=None):
    values = towers(int(count.val), 10**steepness.val)(x)
    curve.set_ydata(values)
    ax.set_title(f"largest error on this grid: {np.abs(values - f(x)).max():.3f}")
    figure.canvas.draw_idle()


figure, (ax, *controls) = plt.subplots(3, height_ratios=[12, 1, 1], layout="constrained")
x = np.linspace(0, 1, 2001)
(curve,) = ax.plot(x, f(x))
ax.plot(x, f(x), "k:")
count = Slider(controls[0], "towers", 1, 100, valinit=8, valstep=1)
steepness = Slider(controls[1], "log10 steepness", 0.5, 4, valinit=2.5)
count.on_changed(redraw)
steepness.on_changed(redraw)
redraw()

if __name__ == "__main__":
    plt.show()
