//! A queue's waiting entities by rank. As in the kernel's tree, each node knows the least virtual time
//! below it, so the first eligible one is found without a walk. No library has such a tree; this is a treap.

use super::fair::Entity;

/// An entity's place, which stays the same until it is removed.
pub type Handle = u32;
const NONE: Handle = Handle::MAX;

#[derive(Clone)]
struct Node {
    entity: Entity,
    /// Its rank, and when it came, which breaks ties.
    key: (f64, u32),
    children: [Handle; 2],
    least_vruntime: f64,
}

impl Node {
    /// As good as random, which keeps the tree shallow.
    fn priority(&self) -> u32 {
        self.key.1.wrapping_mul(0x9e37_79b9)
    }
}

#[derive(Clone)]
pub struct Ranking {
    nodes: Vec<Node>,
    vacant: Vec<Handle>,
    root: Handle,
    inserted: u32,
}

impl Default for Ranking {
    fn default() -> Self {
        Self { nodes: Vec::new(), vacant: Vec::new(), root: NONE, inserted: 0 }
    }
}

impl Ranking {
    pub fn is_empty(&self) -> bool {
        self.root == NONE
    }

    #[inline]
    pub fn get(&self, handle: Handle) -> &Entity {
        &self.nodes[handle as usize].entity
    }

    pub fn undelay(&mut self, handle: Handle) {
        self.nodes[handle as usize].entity.delayed = false;
    }

    #[inline]
    fn least_below(&self, tree: Handle) -> f64 {
        self.nodes.get(tree as usize).map_or(f64::INFINITY, |node| node.least_vruntime)
    }

    #[inline]
    fn with_child(&mut self, parent: Handle, side: usize, child: Handle) -> Handle {
        let other = self.nodes[parent as usize].children[1 - side];
        let below = self.least_below(child).min(self.least_below(other));
        let node = &mut self.nodes[parent as usize];
        node.children[side] = child;
        node.least_vruntime = below.min(node.entity.vruntime);
        parent
    }

    /// The side of `parent` that `node` belongs on, and the child that is there.
    #[inline]
    fn way(&self, parent: Handle, node: Handle) -> (usize, Handle) {
        let parent = &self.nodes[parent as usize];
        let side = usize::from(self.nodes[node as usize].key > parent.key);
        (side, parent.children[side])
    }

    fn insert_below(&mut self, tree: Handle, node: Handle) -> Handle {
        if tree == NONE {
            return node;
        }
        let (side, child) = self.way(tree, node);
        let child = self.insert_below(child, node);
        if self.nodes[child as usize].priority() <= self.nodes[tree as usize].priority() {
            return self.with_child(tree, side, child);
        }
        let inner = self.nodes[child as usize].children[1 - side];
        let lowered = self.with_child(tree, side, inner);
        self.with_child(child, 1 - side, lowered)
    }

    fn join(&mut self, left: Handle, right: Handle) -> Handle {
        if left == NONE || right == NONE {
            return left.min(right);
        }
        if self.nodes[left as usize].priority() > self.nodes[right as usize].priority() {
            let joined = self.join(self.nodes[left as usize].children[1], right);
            self.with_child(left, 1, joined)
        } else {
            let joined = self.join(left, self.nodes[right as usize].children[0]);
            self.with_child(right, 0, joined)
        }
    }

    fn remove_below(&mut self, tree: Handle, node: Handle) -> Handle {
        if tree == node {
            let [left, right] = self.nodes[node as usize].children;
            return self.join(left, right);
        }
        let (side, child) = self.way(tree, node);
        let child = self.remove_below(child, node);
        self.with_child(tree, side, child)
    }

    #[inline]
    pub fn insert(&mut self, rank: f64, entity: Entity) -> Handle {
        self.inserted = self.inserted.wrapping_add(1);
        let node =
            Node { entity, key: (rank, self.inserted), children: [NONE; 2], least_vruntime: entity.vruntime };
        let handle = self.vacant.pop().unwrap_or(self.nodes.len() as Handle);
        match self.nodes.get_mut(handle as usize) {
            Some(vacant) => *vacant = node,
            None => self.nodes.push(node),
        }
        self.root = if self.is_empty() { handle } else { self.insert_below(self.root, handle) };
        handle
    }

    #[inline]
    pub fn remove(&mut self, handle: Handle) -> Entity {
        let is_alone = self.nodes.len() - self.vacant.len() == 1;
        self.root = if is_alone { NONE } else { self.remove_below(self.root, handle) };
        self.vacant.push(handle);
        *self.get(handle)
    }

    /// The first by rank whose virtual time is at most this.
    #[inline]
    pub fn first_up_to(&self, vruntime: f64) -> Option<Handle> {
        let mut tree = self.root;
        loop {
            let node = self.nodes.get(tree as usize)?;
            if node.children[0] != NONE && self.least_below(node.children[0]) <= vruntime {
                tree = node.children[0];
            } else if node.entity.vruntime <= vruntime {
                return Some(tree);
            } else {
                tree = node.children[1];
            }
        }
    }

    pub fn first(&self) -> Option<Handle> {
        self.first_up_to(f64::INFINITY)
    }

    /// By rank.
    pub fn iter(&self) -> impl Iterator<Item = Handle> {
        std::iter::successors(self.first(), |&last| {
            let (mut tree, mut next) = (self.root, None);
            while let Some(node) = self.nodes.get(tree as usize) {
                let is_later = node.key > self.nodes[last as usize].key;
                if is_later {
                    next = Some(tree);
                }
                tree = node.children[usize::from(!is_later)];
            }
            next
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn it_agrees_with_a_sorted_list() {
        let (mut random, mut ranking, mut list) =
            (rand_pcg::Pcg64Mcg::seed_from_u64(1), Ranking::default(), Vec::new());
        for _ in 0..2000 {
            let [rank, vruntime, bound] = [(); 3].map(|()| f64::from(random.random_range(0..30)));
            if list.is_empty() || random.random_bool(0.52) {
                let entity = Entity { id: 0, delayed: false, weight: 1.0, vruntime, deadline: rank };
                let place = list.partition_point(|&other| ranking.get(other).deadline <= rank);
                list.insert(place, ranking.insert(rank, entity));
            } else {
                ranking.remove(list.remove(random.random_range(0..list.len())));
            }
            assert_eq!(Vec::from_iter(ranking.iter()), list);
            assert_eq!(
                ranking.first_up_to(bound),
                list.iter().copied().find(|&at| ranking.get(at).vruntime <= bound)
            );
        }
    }
}
