import pandas as pd

sales = pd.read_excel("sales.xlsx")
revenue = (sales.units * sales.price).groupby(sales.region).sum()
revenue.to_json("/out/summary.json")
revenue.plot.bar().figure.savefig("/out/chart.png")
