"""Curves as a mean over seeds, in a band from the lowest seed to the highest."""

from matplotlib.figure import Figure

from gnnscope.report import style

COLORS = (style.SKY, style.BLUE, style.INK, style.GREEN, style.RED)


def draw(panels, file, x_label, y_label):
    """`panels[title][label]` is a frame with a row for each seed and a column for each x."""
    figure = Figure((1.2 + 3.2 * len(panels), 3.3), layout="constrained")
    axes = figure.subplots(1, len(panels), squeeze=False)[0]
    for ax, (title, curves) in zip(axes, panels.items(), strict=True):
        colors = COLORS if len(curves) > 2 else (style.BLUE, style.RED)
        for (label, seeds), color in zip(curves.items(), colors, strict=False):
            ax.plot(seeds.mean(), color=color, label=label, lw=1.5)
            ax.fill_between(seeds.columns, seeds.min(), seeds.max(), color=color, alpha=0.15, lw=0)
        ax.set(title=title.upper(), xlabel=x_label)
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel(y_label)
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    figure.savefig(file, dpi=110)
