"""Networks, claims, domains and targets: what every construction is made from."""
