"""Customers in four groups, with the kinds of column that loads break."""

import numpy as np
import pyarrow as pa

PLANS = ("Basic", "Plus", "Family", "Business", "Student")


def customers(rows, seed=0, first_id=1, shares=(0.4, 0.3, 0.2, 0.1)):
    random = np.random.default_rng([3, seed])
    group = random.choice(len(shares), rows, p=np.divide(shares, sum(shares)))

    def usually(words, shift):
        usual = (group + shift) % len(words)
        stray = random.integers(min(len(words), 4), size=rows)
        return pa.array(words).take(np.where(random.random(rows) < 0.85, usual, stray))

    return pa.table(
        {
            "id": np.arange(first_id, first_id + rows),
            "plan": usually(PLANS, 0),
            "region": usually(("north", "east", "south", "west", "abroad"), 0),
            "channel": usually(("app", "web", "phone", "store", "post"), 0),
            "pays": usually(("card", "cash", "invoice"), 1),
            "spend": (20 * (1 + group) * random.lognormal(0, 0.3, rows)).round(2),
            "price": np.array([9.99, 19.99, 29.99, 49.99, 4.99])[group],
            "days": random.integers(0, 900, rows),
            "refunds": (random.random(rows) < 0.15) * random.lognormal(3, 1, rows).round(2),
            "stars": random.integers(1, 6, rows),
            "coupon": pa.array(["SPRING"] * rows, mask=random.random(rows) < 0.85),
            "newsletter": random.random(rows) < 0.2,
        }
    )
