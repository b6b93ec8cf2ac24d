"""Draws molecules with RDKit, where it is installed."""

import io
from importlib.util import find_spec
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.image import imread

from gnnscope.graphs.results import Legend, Sketch
from gnnscope.report.style import BLUE, GREEN, HIGHLIGHT, INK, RED

_MOST_ATOMS = 300  # RDKit's layout is quadratic, and no larger molecule is legible in a gallery
_COLORS = {-1: GREEN, 0: INK, 1: INK, 6: INK, 7: BLUE, 8: RED, 16: "#9a6a00"}


def can_draw(legend: Legend, sketch: Sketch | None = None) -> bool:
    fits = sketch is None or 0 < len(sketch.node_types) <= _MOST_ATOMS
    return legend.atoms is not None and fits and find_spec("rdkit") is not None


def as_svg(sketch: Sketch, legend: Legend, width: int, height: int) -> str:
    from rdkit.Chem.Draw import rdMolDraw2D

    return _draw(rdMolDraw2D.MolDraw2DSVG(width, height), sketch, legend, 1)


def as_pixels(sketch: Sketch, legend: Legend, width: int, height: int) -> np.ndarray:
    """Four pixels to the point: enough for print."""
    from rdkit.Chem.Draw import rdMolDraw2D

    drawer = rdMolDraw2D.MolDraw2DCairo(4 * width, 4 * height)
    return imread(io.BytesIO(_draw(drawer, sketch, legend, 4)))


def _draw(drawer: Any, sketch: Sketch, legend: Legend, scale: int) -> Any:
    from rdkit import rdBase
    from rdkit.Chem.Draw import rdMolDraw2D

    from gnnscope.graphs.chem import molecule

    options = drawer.drawOptions()
    options.clearBackground = False
    options.prepareMolsBeforeDrawing = False
    options.setAtomPalette({element: to_rgb(color) for element, color in _COLORS.items()})
    options.setHighlightColour(to_rgb(HIGHLIGHT))
    options.bondLineWidth = 1.3 * scale
    options.minFontSize, options.maxFontSize = 9 * scale, 15 * scale
    options.fixedBondLength = 30 * scale
    options.highlightRadius = 0.45
    with rdBase.BlockLogs():
        # A fragment or an invalid molecule keeps the dashed aromatic bonds that it was given.
        mol = rdMolDraw2D.PrepareMolForDrawing(
            molecule(sketch, legend), kekulize=sketch.smiles is not None, addChiralHs=False
        )
        bonds = [mol.GetBondBetweenAtoms(*sketch.edges[e].tolist()) for e in sketch.marked_edges]
        drawer.DrawMolecule(
            mol,
            highlightAtoms=[int(node) for node in sketch.marked_nodes],
            highlightBonds=[bond.GetIdx() for bond in bonds if bond is not None],
        )
    drawer.FinishDrawing()
    return drawer.GetDrawingText()
