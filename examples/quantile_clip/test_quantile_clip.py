from hedgerow.kit import check_plugin


def test_conforms():
    check_plugin("schedule", "quantile_clip")
