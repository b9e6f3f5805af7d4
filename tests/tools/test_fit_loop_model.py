import numpy as np
from sklearn.metrics import roc_auc_score

from hicsr_plugin.call.loop_model import LoopModel, context_inputs
from tools import fit_loop_model
from tools.fit_loop_model import N_BINS, example, main


def test_the_networks_can_be_fitted_again(tmp_path, monkeypatch):
    monkeypatch.setattr(fit_loop_model, "N_MAPS", 16)
    monkeypatch.setattr(fit_loop_model, "LOOP_MODEL", tmp_path / "a.npz")
    main()
    unseen = [example(seed) for seed in range(10_000, 10_008)]

    def area(networks):
        odds = []
        for one in unseen:
            one.foci["log_odds"] = networks.shape.log_odds(one.shapes)
            odds.append(networks.context.log_odds(context_inputs(one.foci, N_BINS)))
        return roc_auc_score(np.concatenate([one.labels for one in unseen]), np.concatenate(odds))

    assert 0.8 < area(LoopModel.read(tmp_path / "a.npz")) < area(LoopModel.read())
