"""Pure functions from facts and config to a `Plan`. Nothing here touches the machine."""
