// This runs on the audio thread. It passes the microphone's sound on as chunks of 16-bit samples.
const CHUNK_SECONDS = 0.05;

registerProcessor("microphone", class extends AudioWorkletProcessor {
  chunk = new Int16Array(Math.round(CHUNK_SECONDS * sampleRate));
  filled = 0;

  process([channels]) {
    for (const sample of channels[0] ?? []) {
      this.chunk[this.filled++] = 32767 * Math.max(-1, Math.min(1, sample));
      if (this.filled === this.chunk.length) {
        this.port.postMessage(this.chunk);
        this.filled = 0;
      }
    }
    return true;
  }
});
