"""The parts of `./dev bench cpu`, and the way in which every benchmark compares speeds."""
