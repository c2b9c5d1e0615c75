from hedgerow.kit import check_plugin


def test_the_schedule_conforms():
    check_plugin("schedule", {"use": "cosine", "base": 0.8})


def test_the_questions_conform():
    check_plugin("questions", "geometric")
