/* The cycle model. Each of an SM's four schedulers issues at most one instruction a cycle, staying
 * with one warp for as long as that can go on. A warp waits for the stall count and the scoreboards
 * that ptxas encoded, for its pipe, and for the instruction cache. An instruction takes effect when
 * it issues; only the time at which its result may be used is delayed.
 *
 * SMs affect each other only through global memory. So the SM that is furthest behind runs next,
 * and goes on until it would touch global memory more than SKEW cycles ahead of where it began. */
#include "tests/cuda/interpreter/machine/launch.h"

#include <algorithm>
#include <cfenv>
#include <cstring>
#include <queue>

#include "tests/cuda/interpreter/instructions/execution.h"

namespace sass {
namespace {

constexpr Cycle SKEW = 64;
/* An SM that waits on its own shared memory must still let the others run. */
constexpr Cycle LONGEST_TURN = 4096;
/* Blocks that poll for this long, 11 ms, while nothing is written, are taken to be stuck. */
constexpr Cycle PATIENCE = 20'000'000;
constexpr int GARBAGE = 0xcd;

uint32_t rounded_up(uint32_t value, uint32_t unit) { return (value + unit - 1) / unit * unit; }

/* How many blocks fit an SM at once, and what each takes. */
struct Occupancy {
  uint32_t warps, shared_bytes, blocks;

  Occupancy(const Kernel &kernel, const Launch &launch) {
    const Resources &needs = kernel.resources;
    warps = rounded_up(launch.threads, LANES) / LANES;
    shared_bytes = std::max(needs.static_shared_bytes, h100::RESERVED_SHARED_BYTES) +
                   launch.dynamic_shared_bytes;
    const uint32_t warp_registers = rounded_up(needs.registers, h100::REGISTER_GRANULE) * LANES;
    const uint32_t most_warps = std::min(
        h100::MOST_WARPS, h100::REGISTERS / h100::SCHEDULERS / warp_registers * h100::SCHEDULERS);
    blocks = std::min({h100::MOST_BLOCKS, most_warps / warps, h100::SHARED_BYTES / shared_bytes});
    if (!blocks || launch.threads > needs.most_threads)
      fault("a block of " + kernel.name + " with " + std::to_string(launch.threads) +
            " threads does not fit an SM");
  }
};

/* Fills constant bank 0 as the driver does, and gives the parameter's place in generic memory. */
Region set_constants(Kernel &kernel, const Launch &launch, std::vector<Row> &parameter_copy) {
  const uint32_t bytes = kernel.resources.parameter_bytes;
  parameter_copy.resize(bytes / sizeof(Row) + 1);
  memcpy(parameter_copy.data(), launch.parameter, bytes);
  const auto address = reinterpret_cast<uintptr_t>(parameter_copy.data());
  std::string &bank = kernel.banks[0];
  bank.assign(PARAMETER_AT, 0);
  bank.append(static_cast<const char *>(launch.parameter), bytes);
  const auto set = [&](uint32_t offset, std::initializer_list<uint32_t> words) {
    memcpy(&bank[offset], words.begin(), 4 * words.size());
  };
  set(BLOCK_SHAPE_AT, {launch.threads, 1, 1});
  set(GRID_SHAPE_AT, {launch.blocks_x, launch.blocks_y, 1});
  set(LOCAL_WINDOW_AT, {0, LOCAL_WINDOW});
  set(STACK_TOP_AT, {stack_bytes_of(kernel)});
  set(DYNAMIC_SHARED_BYTES_AT, {launch.dynamic_shared_bytes});
  set(PARAMETER_ADDRESS_AT, {uint32_t(address), uint32_t(address >> 32)});
  for (const Kernel::Constant &constant : kernel.constants) {
    uint32_t words[2] = {};
    const std::string &from = kernel.banks[constant.bank];
    if (constant.offset >= from.size()) fault(kernel.name + " reads past a constant bank");
    from.copy(reinterpret_cast<char *>(words), sizeof words, constant.offset);
    for (int i = 0; i < 2; i++)
      std::fill_n(kernel.literals[constant.row + i].lanes, LANES, words[i]);
  }
  return {{address, bytes}, false, true};
}

class Simulation {
 public:
  Simulation(Machine &machine, const Occupancy &occupancy, uint32_t multiprocessors,
             uint32_t resident_blocks)
      : machine_(machine), kernel_(machine.kernel), occupancy_(occupancy), sms_(multiprocessors) {
    const size_t code_lines =
        kernel_.code.size() / h100::CODE_LINE_INSTRUCTIONS + h100::CODE_LINES_PREFETCHED + 1;
    outcome_.executions.resize(kernel_.code.size());
    outcome_.blocks_per_multiprocessor = occupancy.blocks;
    for (Multiprocessor &sm : sms_) {
      sm.index = &sm - sms_.data();
      sm.code_lines.resize(code_lines);
      sm.blocks.resize(resident_blocks);
    }
    /* Every SM gets a block before any gets a second. */
    for (uint32_t place = 0; place < resident_blocks; place++)
      for (Multiprocessor &sm : sms_)
        if (has_more_blocks()) {
          build(sm, place);
          start(sm.blocks[place], 0);
        }
  }

  Outcome run() {
    using Turn = std::pair<Cycle, uint32_t>;
    std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
    for (const Multiprocessor &sm : sms_) turns.push({0, sm.index});
    while (!turns.empty()) {
      Multiprocessor &sm = sms_[turns.top().second];
      turns.pop();
      if (sm.now > machine_.last_progress + PATIENCE) report_stuck(sm, "no progress");
      take_turn(sm);
      if (sm.running_blocks) turns.push({sm.now, sm.index});
    }
    return std::move(outcome_);
  }

 private:
  bool has_more_blocks() const {
    return next_block_ < machine_.launch.blocks_x * machine_.launch.blocks_y;
  }

  void build(Multiprocessor &sm, uint32_t place) {
    Block &block = sm.blocks[place];
    block.sm = &sm;
    block.warps.resize(occupancy_.warps);
    for (Warp &warp : block.warps) {
      warp.block = &block;
      warp.index = &warp - block.warps.data();
      warp.scheduler = &sm.schedulers[(place * occupancy_.warps + warp.index) % h100::SCHEDULERS];
      warp.slot = warp.scheduler->warp_count++;
      warp.scheduler->warps[warp.slot] = &warp;
      /* The spare rows are for a wide operand that starts at the last register. */
      warp.rows.resize(FIRST_REGISTER_ROW + kernel_.resources.registers + 3);
    }
  }

  void start(Block &block, Cycle when) {
    block.index = next_block_++;
    block.live_warps = block.warps.size();
    block.start = when;
    block.shared.assign(occupancy_.shared_bytes, char(GARBAGE));
    block.barriers = {};
    block.timeline.clear();
    block.shadow = {};
    block.sm->running_blocks++;
    for (Warp &warp : block.warps) {
      const uint32_t threads = std::min(LANES, machine_.launch.threads - warp.index * LANES);
      warp.active = warp.live = ALL_LANES >> (LANES - threads);
      warp.pc = 0;
      warp.code_line = ~0U;
      warp.earliest = when;
      warp.stretch = {};
      std::fill_n(warp.scoreboards, SCOREBOARDS, 0);
      memset(warp.predicates, GARBAGE, sizeof warp.predicates);
      warp.predicates[TRUE_PREDICATE] = ALL_LANES;
      memset(&warp.rows[DISCARD_ROW], GARBAGE, (warp.rows.size() - DISCARD_ROW) * sizeof(Row));
      warp.stacks.assign(LANES * stack_bytes_of(kernel_), char(GARBAGE));
      warp.clock = {};
      warp.clock.block = block.index;
      warp.clock.warp = warp.index;
      schedule(kernel_, warp);
    }
  }

  void end(Block &block, Cycle now) {
    block.sm->running_blocks--;
    machine_.last_progress = std::max(machine_.last_progress, now);
    outcome_.cycles = std::max(outcome_.cycles, now);
    if (block.timeline.size() >= outcome_.timeline.size()) {
      outcome_.busiest_block = block.index;
      outcome_.busiest_block_start = block.start;
      outcome_.timeline.swap(block.timeline);
    }
    if (has_more_blocks()) start(block, now + h100::BETWEEN_BLOCKS);
  }

  /* When the warp's next instruction is in the SM's cache, which also asks for the lines after it.
   */
  static Cycle fetch_code(Multiprocessor &sm, uint32_t line) {
    for (uint32_t ahead = line; ahead <= line + h100::CODE_LINES_PREFETCHED; ahead++)
      if (!sm.code_lines[ahead]) sm.code_lines[ahead] = sm.now + h100::CODE_MISS;
    return sm.code_lines[line];
  }

  static void delay(Warp &warp, Cycle until, Cycle &account) {
    if (until <= warp.earliest) return;
    account += until - warp.earliest;
    warp.earliest = until;
  }

  /* The registers of a whole GPU are far more than the host's caches hold, and other warps will
   * issue before this one does again. */
  static void prefetch_operands(const Warp &warp, const Instruction &next) {
    for (const uint16_t row : next.rows_used) {
      __builtin_prefetch(&warp.rows[row][0]);
      __builtin_prefetch(&warp.rows[row][LANES / 2]);
    }
  }

  void issue(Multiprocessor &sm, Warp &warp, const Instruction &instruction) {
    const Cycle now = sm.now;
    outcome_.executions[warp.pc]++;
    warp.stretch.instructions++;
    warp.earliest = now + instruction.stall;
    const Cycle done = Execution(machine_, sm, warp, instruction).run();
    if (instruction.write_scoreboard < SCOREBOARDS) {
      Cycle &scoreboard = warp.scoreboards[instruction.write_scoreboard];
      scoreboard = std::max(scoreboard, done);
    }
    if (instruction.read_scoreboard < SCOREBOARDS) {
      Cycle &scoreboard = warp.scoreboards[instruction.read_scoreboard];
      scoreboard = std::max(scoreboard, now + h100::OPERANDS_READ);
    }
    if (warp.live) {
      prefetch_operands(warp, kernel_.code[warp.pc]);
      for (uint32_t waits = kernel_.code[warp.pc].wait_mask; waits; waits &= waits - 1)
        delay(warp, warp.scoreboards[__builtin_ctz(waits)], warp.stretch.waiting_for_results);
      if (const uint32_t line = warp.pc / h100::CODE_LINE_INSTRUCTIONS; line != warp.code_line)
        delay(warp, fetch_code(sm, warp.code_line = line), warp.stretch.waiting_for_code);
    }
    schedule(kernel_, warp);
    if (!warp.live && !warp.block->live_warps) end(*warp.block, now + 1);
  }

  /* The slot of a warp that can issue now. Otherwise -1, and the scheduler sleeps until one can. */
  static int choose(Scheduler &scheduler, Cycle now) {
    Cycle soonest = NEVER;
    for (uint32_t i = 0, slot = scheduler.last_slot; i < scheduler.warp_count; i++) {
      const Cycle ready =
          std::max(scheduler.ready[slot], scheduler.pipe_free[size_t(scheduler.pipe[slot])]);
      if (ready <= now) return int(slot);
      soonest = std::min(soonest, ready);
      slot = slot + 1 == scheduler.warp_count ? 0 : slot + 1;
    }
    scheduler.wakes = soonest;
    return -1;
  }

  void take_turn(Multiprocessor &sm) {
    const Cycle began = sm.now;
    while (sm.running_blocks && sm.now - began < LONGEST_TURN) {
      for (Scheduler &scheduler : sm.schedulers) {
        const int slot = scheduler.wakes <= sm.now ? choose(scheduler, sm.now) : -1;
        if (slot < 0) continue;
        Warp &warp = *scheduler.warps[slot];
        const Instruction &instruction = kernel_.code[warp.pc];
        /* A block's last warp counts too, because its exit takes the grid's next block. */
        if (sm.now - began >= SKEW && (instruction.is_global_access || warp.block->live_warps == 1))
          return;
        scheduler.last_slot = slot;
        scheduler.pipe_free[size_t(instruction.unit.pipe)] = sm.now + instruction.unit.interval;
        issue(sm, warp, instruction);
        scheduler.wakes = sm.now + 1;
      }
      Cycle next = NEVER;
      for (const Scheduler &scheduler : sm.schedulers) next = std::min(next, scheduler.wakes);
      if (next == NEVER && sm.running_blocks) report_stuck(sm, "deadlock at a barrier");
      sm.now = std::max(next, sm.now + 1);
    }
  }

  [[noreturn]] void report_stuck(const Multiprocessor &sm, std::string text) const {
    for (const Block &block : sm.blocks)
      for (const Warp &warp : block.warps)
        if (warp.live)
          text += "\n  warp " + std::to_string(warp.index) + " of block " +
                  std::to_string(block.index) + ": " +
                  kernel_.listing.describe(warp.pc - warp.is_at_barrier);
    fault(text);
  }

  Machine &machine_;
  const Kernel &kernel_;
  const Occupancy occupancy_;
  std::vector<Multiprocessor> sms_;
  uint32_t next_block_ = 0;
  Outcome outcome_;
};

}  // namespace

Outcome run(Kernel &kernel, const Launch &launch, RecentWrites &recent) {
  const Occupancy occupancy(kernel, launch);
  const uint32_t blocks = launch.blocks_x * launch.blocks_y;
  const uint32_t multiprocessors = std::min(launch.multiprocessors, blocks);
  const uint32_t resident = std::min(occupancy.blocks, (blocks - 1) / multiprocessors + 1);
  const uint32_t l1_bytes = h100::L1_AND_SHARED_BYTES - occupancy.blocks * occupancy.shared_bytes;
  std::vector<Row> parameter_copy;
  std::vector<Region> regions = launch.regions;
  regions.push_back(set_constants(kernel, launch, parameter_copy));
  Machine machine = {launch, kernel, {std::move(regions), recent, multiprocessors, l1_bytes}};
  if (launch.checks_races) machine.race_check.emplace(kernel.listing);

  /* The caller may have set its own rounding, or have subnormals flushed. */
  fenv_t callers;
  fegetenv(&callers);
  fesetenv(FE_DFL_ENV);
  Outcome outcome = Simulation(machine, occupancy, multiprocessors, resident).run();
  fesetenv(&callers);
  if (machine.race_check && machine.race_check->races()) fault(kernel.name + " has races");
  return outcome;
}

}  // namespace sass
