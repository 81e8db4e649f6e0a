"""A case from each family of the frameworks' own suites. `./dev bench coverage` runs them all."""

import subprocess
import sys
from pathlib import Path

import pytest

CASES = {
    "onnx": """asin bitcast_float32_to_int32 bitshift_left_uint8 col2im_pads cumprod_2d_axis_0 det_nd dft_axis
        deform_conv_with_mask_bias dequantizelinear_axis dynamicquantizelinear gridsample_bicubic gru_defaults loop11
        lstm_with_peepholes matmulinteger maxpool_with_argmax_2d_precomputed_pads maxunpool_export_with_output_shape
        melweightmatrix nonmaxsuppression_two_batches optional_get_element_tensor qlinearconv reversesequence_time
        resize_downsample_scales_cubic_antialias roialign_aligned_true scan9_sum scatternd_max stft_with_window
        tfidfvectorizer_tf_batch_uniandbigrams_skip5 unique_sorted_with_axis""",
    "opinfo": """as_strided atan2 cdist cummax digamma erfinv fft.hfft2 grid_sampler_2d histogramdd igamma
        index_reduce.amax kthvalue linalg.cholesky linalg.inv linalg.qr linalg.svdvals logcumsumexp masked_scatter
        median mode nonzero nn.functional.adaptive_max_pool2d nn.functional.embedding_bag
        nn.functional.margin_ranking_loss polar quantile scatter_reduce.mean searchsorted special.zeta stft unique""",
}


@pytest.mark.parametrize("suite", CASES)
def test_gives_the_frameworks_values(suite):
    names = CASES[suite].split()
    script = Path(__file__).parents[1] / "bench/coverage.py"
    command = [sys.executable, script, "--suite", suite, "--only", f"^(test_)?({'|'.join(names)})$"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.stdout.endswith(f"{suite}: {len(names)} of {len(names)}\n"), ended.stdout + ended.stderr
