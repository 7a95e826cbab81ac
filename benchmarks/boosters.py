"""The boosters that we compare with on raw tables. Each runs on one thread."""

import lightgbm
import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split


class Booster:
    """It gets words as categories, and a date as days, day of the year, weekday and time of day."""

    def fit(self, X, y):
        words = [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]
        starts = {name: X[name].dropna()[:50].astype(str) for name in words}
        self.dates = [n for n in words if starts[n].str.match(r"\d{4}-\d\d-\d\d").all()]
        self.levels = {name: X[name].dropna().unique() for name in words if name not in self.dates}
        self.model = self.train(self.encode(X), y)
        self.classes_ = self.model.classes_
        return self

    def encode(self, X):
        X = X.assign(**{name: pd.Categorical(X[name], own) for name, own in self.levels.items()})
        for name in self.dates:
            times = pd.to_datetime(X.pop(name), utc=True).dt
            X[f"{name} days"] = times.year * 365.25 + times.dayofyear
            X[f"{name} day"] = times.dayofyear
            X[f"{name} weekday"] = times.weekday
            X[f"{name} hour"] = times.hour + times.minute / 60
        return X

    def number_levels(self, X):
        return X.assign(**{name: X[name].cat.codes for name in self.levels})

    def predict_proba(self, X):
        return self.model.predict_proba(self.encode(X))


class LightGBM(Booster):
    """It stops early, on a stratified tenth of the rows."""

    def train(self, X, y):
        enough = np.unique(y, return_counts=True)[1].min() > 1
        X, X_stop, y, y_stop = train_test_split(
            X, y, test_size=0.1, stratify=y if enough else None, random_state=0
        )
        model = lightgbm.LGBMClassifier(
            n_estimators=2000,
            learning_rate=0.06,
            num_leaves=63,
            colsample_bytree=0.6,
            reg_lambda=1,
            n_jobs=1,
            verbose=-1,
        )
        stop = lightgbm.early_stopping(40, verbose=False)
        return model.fit(X, y, eval_set=[(X_stop, y_stop)], callbacks=[stop])


class CatBoost(Booster):
    def train(self, X, y):
        import catboost  # Here, so that it adds nothing to the others' memory.

        model = catboost.CatBoostClassifier(
            verbose=False, allow_writing_files=False, thread_count=1
        )
        return model.fit(X, y, cat_features=list(self.levels))

    def encode(self, X):
        return self.number_levels(super().encode(X))

    def predict_proba(self, X):
        return self.model.predict_proba(self.encode(X), thread_count=1)


class ChimeraBoost(Booster):
    def train(self, X, y):
        from chimeraboost import ChimeraBoostClassifier

        model = ChimeraBoostClassifier(thread_count=1, random_state=0)
        places = [k for k, name in enumerate(self.names) if name in self.levels]
        return model.fit(X, y, cat_features=places or None)

    def encode(self, X):
        X = self.number_levels(super().encode(X))
        self.names = list(X)
        return X.to_numpy(float)
