"""What VMs cost: Google's list prices, and how much work Spot VMs lose."""
