from threadpoolctl import threadpool_info, threadpool_limits

import hedgerow
import samples


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if "numpy" in library["filepath"]}


def test_blas_has_one_thread_while_trees_are_trained_and_its_own_afterwards():
    seen = {}
    pipeline = hedgerow.build(samples.spec(trees=1) | {"conformal": {}, "privacy": samples.private()})
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        pipeline.fit(*samples.arrays(), progress=lambda stage, done: seen.update({stage: blas_threads()}))
        assert seen == {"train": {1 for _ in before}, "calibrate": before} and blas_threads() == before
