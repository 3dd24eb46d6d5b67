"""Reports: `view` has the figures, `sections` lays them out as `blocks`, and each format renders those."""
