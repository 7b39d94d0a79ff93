"""The SOC chapter's loop with a branch for every setting: the definition of the other readings."""

from types import SimpleNamespace

import numpy as np

from somlearn.soc import soc
from somlearn.soc.engine.kernels import HUGE
from somlearn.som.lattice import Lattice
from somlearn.som.rule import best_node, update


class PlainAgent:
    """The plain SOC in a maze, with all of `settings`."""

    def __init__(self, agent, seed):
        self.settings = settings = SimpleNamespace(**agent.get_params())
        self.rng = np.random.default_rng(seed)
        self.lattice = Lattice(settings.shape)
        self.weights = self.rng.uniform(*settings.initial_weights, (self.lattice.n_nodes, 2))
        self.cells = [soc.Cell() for _ in self.weights]
        self.population: list[soc.Classifier] = []
        self.n_steps = self.n_trials = 0

    def steps(self, maze):
        """Learn for ever. After each step, yield its reward and whether it ended a trial."""
        s, ended = self.settings, True
        maze.np_random = self.rng  # the agent's seed draws the starts too
        while True:
            if ended:
                seen = maze.reset()[0]
            cell = self.cells[winner := self._adapt_map(seen)]
            if not cell.best:
                self._seed_cell(winner)
            turn = self.n_trials if s.alternation == "trial" else self.n_steps
            slot = soc.pick(self.rng, cell.novel if turn % 2 == 0 else cell.best)
            seen, reward, arrived, out_of_steps, _ = maze.step(slot.classifier.action)

            future = (
                0.0
                if arrived
                else self._greatest_fitness(self.cells[best_node(self.weights, seen)])
            )
            slot.fitness += s.fitness_rate * (reward + s.discount * future - slot.fitness)
            cell.experience += 1
            if cell.experience > s.experience_per_individual * (s.n_best + s.n_novel):
                self._evolve(cell)
            ended = arrived or out_of_steps
            self.n_steps, self.n_trials = self.n_steps + 1, self.n_trials + ended
            yield reward, ended

    def _adapt_map(self, seen):
        s = self.settings
        rate, options = s.map_rate * s.map_decay**self.n_steps, {"threshold": s.map_threshold}
        return update(
            self.weights, seen, self.lattice, rate, s.map_radius, metric="chebyshev", **options
        )

    def _greatest_fitness(self, cell):
        fitness = [slot.fitness for slot in cell.best + cell.novel]
        return max(fitness, default=self.settings.initial_fitness)

    def _new_slot(self, classifier: soc.Classifier, original: soc.Slot | None = None) -> soc.Slot:
        s, slot = self.settings, soc.new_slot(self.population, classifier)
        slot.fitness = original.fitness if original and s.copy_keeps_fitness else s.initial_fitness
        return slot

    def _seed_cell(self, winner: int) -> None:
        s, cell, distances = (
            self.settings,
            self.cells[winner],
            self.lattice.distances(winner, "chebyshev"),
        )
        if neighbour := soc.best_neighbour(self.cells, distances, s.inheritance_radius):
            cell.best = [self._new_slot(slot.classifier, slot) for slot in neighbour.best]
        else:
            cell.best = [self._new_slot(soc.random_classifier(self.rng)) for _ in range(s.n_best)]
        cell.novel = [self._new_slot(soc.random_classifier(self.rng)) for _ in range(s.n_novel)]

    def _evolve(self, cell: soc.Cell) -> None:
        s, ranked = (
            self.settings,
            sorted(cell.best + cell.novel, key=lambda slot: slot.fitness, reverse=True),
        )
        for slot in ranked[s.n_best :]:
            soc.discard(self.population, slot)
        cell.best, cell.novel = ranked[: s.n_best], []
        for _ in range(s.n_novel):
            if self.rng.random() < 0.5:
                copy = soc.pick(self.rng, self.population)
                slots = (slot for each in self.cells for slot in each.best + each.novel)
                original = next(slot for slot in slots if slot.classifier is copy)
                cell.novel.append(self._new_slot(copy, original))
            else:
                cell.novel.append(self._new_slot(self._child(cell)))
        if s.restart_experience:
            cell.experience = 0

    def _child(self, cell: soc.Cell) -> soc.Classifier:
        s, rng, population = self.settings, self.rng, self.population
        if len(population) < 3:
            return soc.random_classifier(rng)
        best = [slot.classifier for slot in cell.best]
        target = soc.pick(rng, population if s.target_source == "population" else best).action
        donors, (low, high) = soc.pick_donors(rng, population), s.differential_weight
        genes = soc.offspring(
            target, donors, low + (high - low) * rng.random(), s.crossover_rate, rng
        )
        return soc.Classifier(genes.clip(-1, 1) if s.clip_genes else genes.clip(-HUGE, HUGE))
