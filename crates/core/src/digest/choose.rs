//! Keeps a bounded number of blocks, and chooses the causes among them.

use std::collections::{BTreeMap, HashSet};

use super::block::{Block, Rank, likeness};
use super::judge::Kind;
use super::shapes;

const MOST_CAUSES: usize = 5;
const MOST_COMPLAINTS: usize = 8;
/// Of each rank, half this many blocks are kept from the start of the log and half from its end.
const KEPT: usize = 40;
/// Beyond this many different causes, one that repeats may be counted again.
const REMEMBERED: usize = 4096;

#[derive(Clone)]
struct Candidate {
    block: Block,
    identity: u64,
    likeness: u64,
}

#[derive(Clone, Default)]
struct Pool {
    kept: Vec<Candidate>,
    seen: HashSet<u64>,
    /// How many different blocks there were.
    count: usize,
}

#[derive(Clone, Default)]
pub struct Candidates(BTreeMap<Rank, Pool>);

pub struct Choice<'a> {
    /// In the order of the log.
    pub causes: Vec<&'a Block>,
    /// How many causes are left out.
    pub more: usize,
    /// The best of those.
    pub next: Vec<&'a Block>,
    /// Whether the causes are stated as errors, and not only guessed at.
    pub is_sure: bool,
    /// Lesser blocks that may tell something, from the likeliest.
    pub hints: Vec<&'a Block>,
}

impl Candidates {
    pub fn add(&mut self, block: Block) {
        self.0.entry(block.rank).or_default().add(block);
    }

    pub fn choose(&self) -> Choice<'_> {
        let reports = self.reports();
        let has_reports = !reports.is_empty();
        let mut errors = self.last(Rank::Error);
        // Beside a compiler's or a test runner's own reports, these are what passing tests printed.
        errors.retain(|block| !(has_reports && (block.is_before_pass || (block.is_chatter() && block.times > 2))));
        errors.sort_by_key(|block| shapes::MINOR.fits(block.head().words()));
        // A program dies of its last error, though the first may have led to it.
        if let Some(first) = (MOST_CAUSES..errors.len()).min_by_key(|index| errors[*index].head().number) {
            errors.swap(MOST_CAUSES - 1, first);
        }
        let mut causes = [reports, errors].concat();
        let is_sure = !causes.is_empty();
        let mut count = causes.len() + self.not_kept(Rank::Report) + self.not_kept(Rank::Error);
        if !is_sure {
            causes = self.last(Rank::Logged);
            count = causes.len() + self.not_kept(Rank::Logged);
        }
        let hints = self.hints(&causes, is_sure);
        let next = causes.split_off(causes.len().min(MOST_CAUSES));
        causes.sort_by_key(|block| block.head().number);
        Choice { more: count.saturating_sub(causes.len()), causes, next, is_sure, hints }
    }

    /// Those with a place come first. A runner may name a failure in passing and report it in full later.
    fn reports(&self) -> Vec<&Block> {
        let (mut placed, mut others): (Vec<_>, Vec<_>) =
            self.first(Rank::Report).into_iter().partition(|block| block.has_place());
        others.retain(|block| !is_named_in(block, &placed));
        placed.sort_by_key(|block| shapes::MINOR.fits(block.head().words()));
        [placed, others].concat()
    }

    fn hints(&self, causes: &[&Block], is_sure: bool) -> Vec<&Block> {
        let has_reports = causes.iter().any(|block| block.rank == Rank::Report);
        let is_rare = |block: &&Block| block.times == 1 && !(has_reports && block.is_before_pass);
        let mut mentions = self.first(Rank::Mention);
        mentions.retain(|block| !is_named_in(block, causes) && (!has_reports || block.head().kind == Kind::Title));
        mentions.truncate(MOST_CAUSES);
        let mut complaints = self.last(Rank::Complaint);
        complaints.sort_by_key(|block| !(block.times == 1 && block.has_place()));
        let complaints = complaints.into_iter();
        let mut hints = Vec::new();
        if is_sure {
            let most = if has_reports { 2 } else { 3 };
            hints.extend(self.last(Rank::Logged).into_iter().filter(is_rare).take(most));
            let printed = self.last(Rank::Error).into_iter().filter(|block| block.is_before_pass && block.times == 1);
            hints.extend(printed.take(1));
            hints.extend(mentions);
            hints.extend(complaints.filter(is_rare).take(most));
        } else {
            hints.extend(complaints.take(MOST_COMPLAINTS));
            hints.extend(mentions);
        }
        // Warnings can fail a run too. Then nothing else does, or the error says so.
        if !has_reports && (!is_sure || causes.iter().any(|block| block.head().words().contains("warning"))) {
            let most = if is_sure || causes.is_empty() { MOST_CAUSES } else { 1 };
            hints.extend(self.first(Rank::Warning).into_iter().take(most));
        }
        hints
    }

    fn not_kept(&self, rank: Rank) -> usize {
        self.0.get(&rank).map_or(0, |pool| pool.count.saturating_sub(pool.kept.len()))
    }

    fn kept(&self, rank: Rank) -> &[Candidate] {
        self.0.get(&rank).map_or(&[], |pool| &pool.kept)
    }

    fn first(&self, rank: Rank) -> Vec<&Block> {
        unlike_first(self.kept(rank).iter())
    }

    /// What a program logs again and again, it survives. So blocks that came once are put first.
    fn last(&self, rank: Rank) -> Vec<&Block> {
        let mut blocks = unlike_first(self.kept(rank).iter().rev());
        if let Some(earlier) = blocks.get_mut(1..) {
            earlier.sort_by_key(|block| (block.is_before_pass, block.times > 2));
        }
        blocks
    }
}

fn is_named_in(block: &Block, others: &[&Block]) -> bool {
    let name = likeness(block.head().words());
    others.iter().any(|other| likeness(other.head().words()) == name)
}

/// Keeps the order, but puts a block that is like an earlier one after all that are not.
fn unlike_first<'a>(candidates: impl Iterator<Item = &'a Candidate>) -> Vec<&'a Block> {
    let mut seen = HashSet::new();
    let (unlike, like): (Vec<_>, Vec<_>) = candidates.partition(|candidate| seen.insert(candidate.likeness));
    unlike.into_iter().chain(like).map(|candidate| &candidate.block).collect()
}

impl Pool {
    fn add(&mut self, mut block: Block) {
        let likeness = block.likeness();
        let is_noisy = block.is_chatter();
        let identity = if is_noisy { likeness } else { block.identity() };
        if let Some(index) = self.kept.iter().position(|kept| kept.identity == identity) {
            if !is_noisy {
                self.kept[index].block.times += 1;
                return;
            }
            block.times += self.kept.remove(index).block.times;
        }
        self.count += usize::from(!self.seen.contains(&identity));
        if self.seen.len() < REMEMBERED {
            self.seen.insert(identity);
        }
        let like: Vec<_> = (0..self.kept.len()).filter(|index| self.kept[*index].likeness == likeness).collect();
        if let Some(last_like) = like.get(MOST_CAUSES) {
            self.kept.remove(*last_like);
        } else if self.kept.len() == KEPT {
            self.kept.remove(KEPT / 2);
        }
        self.kept.push(Candidate { block, identity, likeness });
    }
}
