"""The mixing time, and distances taken over all starts."""
