"""The goodness-of-fit test of draws against an exact distribution."""
