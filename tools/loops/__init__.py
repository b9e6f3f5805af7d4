"""The steps that fit the shipped loop model. `tools.fit_loop_model` runs them."""
