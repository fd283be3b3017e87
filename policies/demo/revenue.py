"""The code that the demo sends. It runs in the evaluator, with no network."""

import matplotlib.pyplot as plt

from sluis import inputs

sales = inputs["sales"].df().merge(inputs["rates"].df(), on="currency")
sales["eur"] = sales.amount / sales.rate
result = sales.groupby("country").eur.sum().round(2).sort_values(ascending=False)

(result[::-1] / 1000).plot.barh(title="Revenue by country").set(xlabel="Thousands of euros", ylabel="")
plt.savefig("revenue.png", bbox_inches="tight")
