"""What every other layer needs: errors, the budget, arrays, and the sample being loaded."""
