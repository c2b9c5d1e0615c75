from hedgerow.kit import check_plugin


def test_conforms():
    check_plugin("learner", {"use": "averaged", "members": 2, "inner": {"trees": 5}})
