// Without scripts, and in print, a site's two dates stand side by side. This lays one over the other.
document.documentElement.classList.add("swipes");
for (const figure of document.querySelectorAll(".dates")) {
  const slider = figure.querySelector("input");
  const frame = figure.querySelector(".frames");
  const show = () => figure.style.setProperty("--swipe", slider.value + "%");
  const drag = (event) => {
    if (event.buttons) {
      const box = frame.getBoundingClientRect();
      slider.value = (100 * (event.clientX - box.left)) / box.width;
      show();
    }
  };
  slider.addEventListener("input", show);
  frame.addEventListener("pointerdown", drag);
  frame.addEventListener("pointermove", drag);
  show();
}
