"""Each idea against its plain alternative, on generated data."""

from pathlib import Path

from hedgerow.demo import demo_table
from hedgerow.sweep import sweep

grid = {
    "model.learning_rate": [0.5, {"use": "cosine", "base": 0.8, "trees": 20}],
    "model.questions": ["uniform", {"use": "geometric", "finest": 0.03}],
}
print(sweep(Path(__file__).with_name("spec.toml"), demo_table(5000), grid, repeats=3))
