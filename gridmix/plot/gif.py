"""The animation of a run, as a GIF."""

import os
from collections.abc import Iterator
from typing import IO

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from PIL import Image

from gridmix import progress
from gridmix.errors import InputError
from gridmix.plot import titles
from gridmix.plot.convergence import interpolate_curve, tv
from gridmix.plot.distributions import build_scenes
from gridmix.plot.layout import add_scene_legend
from gridmix.plot.scene import FILL_COLOUR, SceneRenderer, assign_views
from gridmix.plot.style import AMBER, BLUE, NAVY, RED, configure_file_output, figure, format_label
lazy from gridmix.results.run import Run

_FRAME_MS, _LAST_FRAME_MS = 110, 1500
_FIGURE_INCHES, _DPI = (10, 5), 120
_DENSITY_PIXELS = 220  # per axis
_GREY_LEVELS = 128  # of the 256 palette entries; steps of 2/255 are imperceptible


def animation(run: Run, file: str | os.PathLike[str] | IO[bytes]) -> None:
    """Write a GIF of the evolving density beside its TV curve.

    Parameters
    ----------
    run : Run
        A result of `gm.evolve` with `animate=True`.
    file : str, path-like or binary file
        Destination of the GIF.

    Examples
    --------
    >>> import io
    >>> run = gm.evolve(gm.gibbs(gm.models.diagonal(3, res=20)), steps=3, animate=True)
    >>> gm.plot.animation(run, file := io.BytesIO())
    >>> file.getvalue()[:3]
    b'GIF'
    """
    if run.frames is None:
        raise InputError("run has no frames; pass animate=True to gm.evolve")
    palette = _build_palette()
    with configure_file_output():
        first, *others = (_apply_palette(frame, palette) for frame in _render_frames(run))
    durations = [_FRAME_MS] * len(others) + [_LAST_FRAME_MS]
    first.save(file, "GIF", save_all=True, append_images=others, duration=durations, loop=0, optimize=False)


def _render_frames(run: Run) -> Iterator[Image.Image]:
    """Yield the frames of `run`, by blitting the artists that change onto a cached background."""
    assert run.frames is not None
    *scenes, _target_scene = assign_views(build_scenes(run, run.frame_steps, run.frames.value, 0))
    fig = figure(*_FIGURE_INCHES)
    fig.set(dpi=_DPI, layout_engine="none")
    canvas = FigureCanvasAgg(fig)
    density_ax, tv_ax = fig.add_axes((0.08, 0.16, 0.36, 0.72)), fig.add_axes((0.53, 0.16, 0.44, 0.72))
    fig.suptitle(format_label(titles.format_result(run), 110), fontsize=11)
    tv(run, ax=tv_ax)
    (marker,) = tv_ax.plot([], [], "o", color=BLUE, markersize=8, clip_on=False, animated=True)
    title = fig.text(0.26, 0.895, "", ha="center", fontsize=10, animated=True)
    background_limits = None
    for k, (step, scene) in enumerate(zip(run.frame_steps, scenes, strict=True)):
        progress.report(f"drawing frame {k + 1} of {len(scenes)}")
        if background_limits != (scene.view, scene.max_density):
            background_limits = (scene.view, scene.max_density)
            density_ax.clear()
            renderer = SceneRenderer(density_ax, scene, _DENSITY_PIXELS)
            density_ax.tick_params(labelsize=10)
            for artist in renderer.artists:
                artist.set_visible(False)
            if k == 0:
                add_scene_legend(fig, scenes)
            canvas.draw()
            background = canvas.copy_from_bbox(fig.bbox)
        renderer.update(scene.histogram)
        title.set_text(scene.title.replace("\n", ", "))
        marker.set_data([float(step)], [interpolate_curve(run, run.tv, step)])
        canvas.restore_region(background)
        for artist in (*renderer.artists, title, marker):
            artist.set_visible(True)
            fig.draw_artist(artist)
        yield Image.fromarray(np.asarray(canvas.buffer_rgba()))


def _build_palette() -> Image.Image:
    """Build the palette of all frames: a grey ramp, and ramps from each colour to white, grey and black."""
    greys = np.linspace(0, 1, _GREY_LEVELS)[:, None].repeat(3, axis=1)
    ramps = [
        np.linspace(to_rgb(colour), (background,) * 3, 8, endpoint=False)
        for colour in (NAVY, RED, BLUE, AMBER, FILL_COLOUR)
        for background in (1.0, 0.5, 0.0)
    ]
    palette = Image.new("P", (1, 1))
    palette.putpalette(np.rint(255 * np.concatenate([greys, *ramps])).astype(np.uint8).tobytes())
    return palette


def _apply_palette(frame: Image.Image, palette: Image.Image) -> Image.Image:
    """Quantise `frame` to `palette`. Greys are indexed directly, since Pillow's 6-bit matching bands them."""
    indexed = frame.convert("RGB").quantize(palette=palette, dither=Image.Dither.NONE)
    red, blue = frame.getchannel("R"), frame.getchannel("B")
    grey_indices = red.point(lambda level: level * _GREY_LEVELS // 256)
    indexed.paste(
        Image.frombytes("P", frame.size, grey_indices.tobytes()),
        mask=Image.fromarray(np.asarray(red) == np.asarray(blue)),
    )
    return indexed
