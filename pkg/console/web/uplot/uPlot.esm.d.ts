// The files beside this one are those of the npm package uplot 1.6.32, unchanged, as `make lint` checks.
export {default} from 'uplot';
