"""Files, processes and hardware: the ground on which the rest of labkit stands."""
