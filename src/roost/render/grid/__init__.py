"""The configuration of a grid site: its gateways, and what they need of the pool behind them."""
