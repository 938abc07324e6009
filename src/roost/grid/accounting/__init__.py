"""What a grid site owes the grid: records of the work done, and a description of itself."""
