"""What to buy: value, gain, cost, lanes and reasons."""
