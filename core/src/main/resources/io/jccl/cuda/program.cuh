// A program as Program.java writes it, and the job that says what to run it on.
#pragma once
#include "board.cuh"

// Where the bytes of each block lie. Cut.java explains it.
struct Cut {
  u64 period, unit, lastUnit, lastRow, partBytes, length, lapBytes, laps;
};

// Jobs.java writes it.
struct Job {
  Call call;
  Cut cut;
  u64 expected;  // the signature that arriving messages must carry
  u64 loan;      // how peers know the input, if the program lends it
  const u32* program;
  u32 programWords;
  u32 firstEnd;  // added to the program's numbers of ends
  u32 lane;
  u32 workers;
  u32 crowd;  // how many blocks share the call: the workers of all its jobs
  u32 next;   // the job that these workers do afterwards, or 0
  u32 turn;   // where the one step starts that is to run, for one wave; 0 for all
  u32 wave;
};
static_assert(sizeof(Job) == JOB_BYTES, "the host lays jobs out differently");

// A program starts with two words.
struct Preamble {
  u32 drain;  // where the step starts that waits for borrowers, or 0
  u32 scratchBlocks;
};

struct PortCode {
  u32 endAndRole;
  u32 argument;  // how many cells the message holds, or for a loan, which block of the input

  u32 end() const { return endAndRole >> 2; }
  int role() const { return endAndRole & 3; }
};

// A piece of memory: a block of an area, or a cell of the message at a port.
struct Place {
  u32 word;

  u32 area() const { return word & 3; }
  u32 port() const { return word >> 2 & 63; }
  u32 index() const { return word >> 8; }
};

// Followed by the places of its sources, and then of its targets.
struct Cell {
  u32 mode;
  u32 block;  // whose length it has
  u32 sources;
  u32 targets;

  const Place* places() const { return (const Place*)(this + 1); }
  const Cell* next() const { return (const Cell*)(places() + sources + targets); }
};

// Followed by its ports, and then its cells.
struct Step {
  u32 words;
  u32 isOnce;  // whether it only runs in the last lap
  u32 portCount;
  u32 cellCount;

  const PortCode* ports() const { return (const PortCode*)(this + 1); }
  const Cell* cells() const { return (const Cell*)(ports() + portCount); }

  // Which of a wave's laps it runs in: from this one to the wave's end.
  u64 firstLap(const Cut& cut, u64 wave) const {
    return isOnce ? cut.laps - 1 : wave * LAPS_IN_A_WAVE;
  }
};

u64 endOfWave(const Cut& cut, u64 wave) { return min((wave + 1) * LAPS_IN_A_WAVE, cut.laps); }
