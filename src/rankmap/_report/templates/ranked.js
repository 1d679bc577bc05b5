const slider = document.getElementById("rank");
const stops = document.querySelectorAll("#cases template");

slider.addEventListener("input", () => {
  const stop = stops[slider.value];
  document.getElementById("live").replaceChildren(stop.content.cloneNode(true));
  document.getElementById("rank-shown").value = stop.dataset.rank;
  document.getElementById("rms-shown").value = stop.dataset.rms;
  slider.setAttribute("aria-valuetext", `rank ${stop.dataset.rank}`);
});
