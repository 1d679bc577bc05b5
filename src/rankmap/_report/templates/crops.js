for (const crop of document.querySelectorAll(".crop")) {
  const slider = crop.querySelector("input");
  const buttons = crop.querySelectorAll("button");

  slider.addEventListener("input", () => {
    crop.querySelector(".wipe").style.setProperty("--at", `${slider.value}%`);
  });
  for (const button of buttons) {
    button.addEventListener("click", () => {
      const [tile, caption] = button.cloneNode(true).children;
      crop.querySelector(".before").replaceChildren(tile);
      crop.querySelector(".sides").firstElementChild.replaceWith(caption);
      for (const each of buttons) each.ariaPressed = each === button;
    });
  }
}
