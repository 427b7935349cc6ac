"""The switch: the changes that `setup gsd` makes to an installed GSD, and the trial that shows they work."""
