import stats

print("mean", stats.mean([1, 2, 6]))
