"""Readers of tables, matrices, draws and edge lists, in the forms that users and their tools save."""
