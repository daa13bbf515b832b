"""Write examples/shop, an imaginary shop's customers, products and orders.

Some customers often send things back, and some products are often sent back. Neither is in any
column, so a model can only learn it from the earlier orders of the same customer or product.
"""

from pathlib import Path

import numpy as np
import pandas as pd


def shop(num_orders=1500, seed=0):
    """Return the three tables, by name. The latest orders do not yet have a label."""
    rng, num_customers, num_products = (
        np.random.default_rng(seed),
        num_orders // 15,
        num_orders // 50,
    )
    customers = pd.DataFrame(
        {
            "id": [f"c{number:03}" for number in range(num_customers)],
            "region": rng.choice(["north", "south", "east", "west"], num_customers),
        }
    )
    products = pd.DataFrame(
        {
            "id": [f"p{number:02}" for number in range(num_products)],
            "category": rng.choice(["shoes", "coats", "books"], num_products),
            "price": rng.lognormal(3.5, 0.6, num_products).round(2),
        }
    )
    buyers, bought = (
        rng.integers(count, size=num_orders) for count in (num_customers, num_products)
    )
    days = np.sort(rng.integers(730, size=num_orders))
    log_odds = rng.normal(0, 2, num_customers)[buyers] + rng.normal(0, 1, num_products)[bought] - 1
    log_odds += products["category"].to_numpy()[bought] == "shoes"
    returned = np.where(rng.logistic(size=num_orders) < log_odds, "yes", "no")
    orders = pd.DataFrame(
        {
            "id": [f"o{number:04}" for number in range(num_orders)],
            "customer_id": customers["id"].to_numpy()[buyers],
            "product_id": products["id"].to_numpy()[bought],
            "date": np.datetime64("2023-01-01") + days,
            "quantity": rng.integers(1, 4, num_orders),
            "returned": np.where(days < 716, returned, None),
        }
    )
    return {"customers": customers, "products": products, "orders": orders}


if __name__ == "__main__":
    folder = Path(__file__).parents[1] / "shop"
    folder.mkdir(exist_ok=True)
    for name, table in shop().items():
        table.to_csv(folder / f"{name}.csv", index=False)
