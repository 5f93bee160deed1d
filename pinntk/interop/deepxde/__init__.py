"""A DeepXDE model as a study. Nothing here is imported until a user passes one."""
