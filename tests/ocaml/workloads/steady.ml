(* Allocates steadily into a minor heap of the given words, for the given seconds a round.
   Prints the wall and the CPU nanoseconds of an item, and the minor collections in a CPU second. *)

let kept : int list array = Array.make 64 []

let[@inline never] item (seed : int) : unit =
  let state = ref seed and list = ref [] in
  for _ = 1 to 100 do
    for _ = 1 to 8 do state := (!state * 25214903917) + 11 done;
    list := !state :: !list
  done;
  if seed land 255 = 0 then kept.((seed lsr 8) land 63) <- !list

let round (seconds : float) : unit =
  let minors () = (Gc.quick_stat ()).minor_collections in
  let start = Unix.gettimeofday () and cpu_start = Sys.time () and before = minors () and items = ref 0 in
  while Unix.gettimeofday () -. start < seconds do
    for _ = 1 to 256 do incr items; item !items done
  done;
  let cpu = Sys.time () -. cpu_start and each time = 1e9 *. time /. float !items in
  Printf.printf "%f\n%f\n%f\n" (each (Unix.gettimeofday () -. start)) (each cpu) (float (minors () - before) /. cpu)

let () =
  Gc.set { (Gc.get ()) with minor_heap_size = int_of_string Sys.argv.(1) };
  try
    while true do
      print_endline "ready";
      ignore (input_line stdin);
      round (float_of_string Sys.argv.(2))
    done
  with End_of_file -> ()
