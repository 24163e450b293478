"""The routes to an answer. Each only proposes candidates; `duality` checks them."""
