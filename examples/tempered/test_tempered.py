from hedgerow.kit import check_plugin


def test_conforms():
    check_plugin("score", {"use": "tempered", "power": 0.3})
