import pytest
import torch

from dynalane.agents.learning.policy_gradient import Decisions, advantages, policy_loss, returns, value_loss


def step(junctions, queue, surplus):
    return Decisions(
        torch.tensor(junctions).long(), (), None, None, torch.tensor(queue), torch.tensor(surplus)
    )


def test_returns_pass_over_steps_without_a_choice():
    # The second junction has no choice at the second step. Gamma and lambda are both a half.
    steps = [step([0, 1], [2.0, 4.0], [1.0, 1.0]), step([0], [6.0, 8.0], [4.0, 4.0])]
    queues, surpluses = returns(steps, torch.tensor([0.0, 0.0, 20.0]), torch.tensor([10.0, 12.0]), 0.5, 0.5)
    later = (6 + 10) / 2
    assert queues.tolist() == [(2 + (20 + later) / 2) / 2, (4 + (8 + 12) / 2) / 2, later]
    assert surpluses.tolist() == [1 + 4 / 4, 1 + 4 / 2, 4]


def test_advantages_keep_what_the_choice_did_and_drop_what_arrivals_did():
    torch.manual_seed(0)
    good, surplus, values = torch.rand(4000) < 0.5, torch.randn(4000), 1 + 9 * torch.rand(4000)
    queues = values - values.sqrt() * (0.05 * good - 0.2 * surplus)
    assert torch.equal(advantages(values, queues, surplus, values.log()) > 0, good)


def test_the_critic_settles_at_the_mean_queue_not_the_median():
    guesses = torch.linspace(1, 9, 81)
    losses = [value_loss(guess.log(), torch.tensor([1.0, 1.0, 10.0])) for guess in guesses]
    assert guesses[torch.stack(losses).argmin()].item() == pytest.approx(4)


@pytest.mark.parametrize(("was", "gain", "moves"), [(0.5, 1, True), (0.3, 1, False), (0.3, -1, True)])
def test_a_policy_moves_no_further_than_the_clip(was, gain, moves):
    scores = torch.zeros(1, 1, 2, requires_grad=True)
    taken = torch.zeros(1, 1).long(), torch.tensor([[was]]).log(), torch.tensor([[float(gain)]])
    policy_loss(scores.log_softmax(-1), *taken, entropy=0).backward()
    assert scores.grad[0, 0, 0].sign().item() == -gain * moves
