"""The real data sets on which `SubspaceMap` meets its rivals."""
