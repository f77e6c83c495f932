import cv2
import numpy as np
import pytest
from support import real, scene

from specks.runtime.textures import Patches
from specks.training.stages.textures import learn_textures


def known(textures, frames, white=255):
    return [textures.knows(Patches.of(frame, white)) for frame in frames]


def test_size_number_and_place_do_not_count_but_the_kind_of_image_does():
    textures = learn_textures([scene(n, 256, 192, 4 * n)[0] for n in range(8)], 255, None)
    alike = [scene(9, 640, 480, 100)[0], scene(9, 96, 200, 3)[0], scene(9, count=0)[0]]
    assert all(known(textures, [*alike, (alike[0] * 1.15).astype(np.uint8)]))
    others = [255 - alike[0], cv2.GaussianBlur(alike[0], (0, 0), 4), alike[0][::4, ::4] // 8]
    assert not any(known(textures, others))
    tuned = learn_textures(others[:1], 255, textures)
    assert all(known(tuned, [*alike, others[0]]))
    assert learn_textures(alike, 255, tuned) is tuned


@pytest.mark.parametrize("shape", [(1, 1), (3, 200, 3), (50, 47)])
def test_any_frame_is_like_itself(shape):
    frame = np.random.default_rng(0).integers(0, 4096, shape).astype(np.uint16)
    assert known(learn_textures([frame], 4095, None), [frame], 4095) == [True]


def test_a_model_of_real_seeds_knows_other_seeds_and_no_other_set():
    def frames(pattern):
        files = sorted(real(pattern.partition("/")[0]).parent.glob(pattern))
        return [cv2.imread(str(file), cv2.IMREAD_REDUCED_GRAYSCALE_2) for file in files[:43]]

    textures = learn_textures(frames("seeds/train/*.jpg"), 255, None)
    assert all(known(textures, frames("seeds/val/*.jpg")))
    others = frames("particles/images/*")[::4] + frames("microdroplets/1*.bmp")
    assert np.mean(known(textures, others)) < 0.15
