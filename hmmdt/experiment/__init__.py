"""Whole experiments: configs, caching and reports around the recipe in hmmdt/training/recipe.py.

Start with `run`, which takes a config through every stage. `single_stage` runs just one stage.

- Configs: `config_file` reads TOML, `schema` checks it, and `config` resolves each system.
- Data: `prepare` lists a published corpus. `inputs` reads data with `parts`, and runs `checks`.
- Training: `systems` runs the recipe for one system, and `side_by_side` for many on a cluster.
- Bookkeeping: `workspace` opens the output folder, `cache` keeps each step's result in it, and
  `stages` says which steps to do.
- Output: `results` computes the error rates, which `tables`, `exports` and `report` present.
"""
