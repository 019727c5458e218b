"""A stranger's method that dawdles, hangs or crashes on request."""

import ctypes
import time

import stainsvc


class Slow(stainsvc.ColorMap):
    pause: float

    def map_colors(self, rgb):
        return rgb

    def apply_in_place(self, rgba, glass=(255, 255, 255)):
        time.sleep(self.pause if rgba.shape[:2] > (400, 400) else 0)
        super().apply_in_place(rgba, glass)


class Awkward(stainsvc.Normalizer):
    pause: float = 0
    crash: bool = False

    def fit(self, sample, template):
        if self.crash:
            ctypes.string_at(0)
        return Slow(pause=self.pause)
